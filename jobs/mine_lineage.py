"""spark-submit jobs/mine_lineage.py --conf FILE"""

from lineage_miner.cli.jobs import mine_lineage

if __name__ == "__main__":
    mine_lineage()
