from affectmake.cli import main

main()
