"""spark-submit jobs/collect_catalog.py --output DIR [CATALOG...]"""

from lineage_miner.cli.jobs import collect_catalog

if __name__ == "__main__":
    collect_catalog()
