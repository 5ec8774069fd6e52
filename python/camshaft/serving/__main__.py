import sys

from camshaft.serving._commands import main

sys.exit(main(sys.argv[1:]))
