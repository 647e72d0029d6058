from qpsvm.cli import main

main()
