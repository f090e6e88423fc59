from wgi.cli import main

main()
