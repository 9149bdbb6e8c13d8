from qdrant_lir.cli.app import main

main()
