"""The fork server's program. A worker that runs as root gets child processes from it that act as users."""

# A user may be unable to read Python's own files, so everything that a child needs is imported here.
from longhold.nearline.get_delivery import Delivery
from longhold.nearline.get_directories import Directories
from longhold.nearline.put_packer import Packer
from longhold.nearline.survey import Inspector
from longhold.privilege.forkserver import serve_forks

if __name__ == "__main__":
    serve_forks({kind.__name__: kind for kind in (Inspector, Packer, Directories, Delivery)})
