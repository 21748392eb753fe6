from clickrank.cli import main

main()
