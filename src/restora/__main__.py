from restora.cli import main

main()
