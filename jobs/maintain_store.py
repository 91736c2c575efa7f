"""spark-submit jobs/maintain_store.py maintain|rebuild|withdraw|forget ... --conf lineage.yaml"""

from lineage_miner.cli.jobs import maintain_store

if __name__ == "__main__":
    maintain_store()
