from mngs_app.cli import main

main()
