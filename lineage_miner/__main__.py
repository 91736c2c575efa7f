from lineage_miner.cli.main import main

main()
