"""Train the focus network and put it in the model store. Run it again to resume."""

from pathlib import Path

from recipes.fuse.fit import fit, validation
from recipes.photos import CREDITS, MORE_CREDITS, read_photos
from recipes.recipe import (
    add_gpu_options,
    add_store_options,
    parser_for,
    publish,
    set_up,
    start_from_bundled,
)
from restora.tasks.fuse.method.network import FocusNetwork

parser = parser_for("recipes.fuse", __doc__, minutes=180)
parser.add_argument("photos", type=Path, help="a folder of sharp photos")
add_gpu_options(parser)
add_store_options(parser)
args = parser.parse_args()
device = set_up(args)
photos, held_out = read_photos(args.photos)
network, validate = FocusNetwork().to(device), validation(held_out, device)
earlier = start_from_bundled(network, "fuse", args.checkpoints)
done = fit(network, photos, validate, args.checkpoints / "fuse.pt", args)
publish(network, "fuse", "PHOTOS", args, earlier + done, CREDITS + MORE_CREDITS, "fuse", validate)
