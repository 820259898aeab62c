from cliptrace.cli import main

main()
