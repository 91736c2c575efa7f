"""spark-submit jobs/infer_lineage.py --conf FILE"""

from lineage_miner.cli.jobs import infer_lineage

if __name__ == "__main__":
    infer_lineage()
