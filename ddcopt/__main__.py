from ddcopt.cli.app import main

main()
