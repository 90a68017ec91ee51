"""Train the network that deblurs with no motion data, and put it in the model store. Run it again to resume."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from recipes.blind.fit import fit, validation
from recipes.blind.pages import draw_page
from recipes.blind.scenes import DevicePhotos
from recipes.blind.shots import MARGIN
from recipes.photos import CREDITS, MORE_CREDITS, read_folder, split
from recipes.recipe import add_store_options, parser_for, publish, set_up
from restora.compute.models import load_model
from restora.model_store import ModelStore
from restora.tasks.deblur.method.blind.network import BlindNetwork

NAME = "deblur-blind"
PHOTOS_A_PAGE = 14

parser = parser_for("recipes.blind", __doc__, minutes=19)
parser.add_argument("photos", type=Path, help="a folder of sharp photos")
parser.add_argument("--batch", type=int, default=32, help="crops a step; 2 suits a CPU")
parser.add_argument("--side", type=int, default=256, help="of a crop, a multiple of 32")
parser.add_argument("--rate", type=float, default=1.5e-3)
parser.add_argument("--start-from", type=Path, help="a model store whose weights to start from")
add_store_options(parser)
args = parser.parse_args()
device = set_up(args)

photos, held_out = split(read_folder(args.photos))
with ThreadPoolExecutor() as pool:
    photos += pool.map(draw_page, np.random.default_rng(args.seed).spawn(len(photos) // PHOTOS_A_PAGE))
network = BlindNetwork().to(device)
if args.start_from:
    network.load_state_dict(load_model(ModelStore(args.start_from), NAME, device).network.state_dict())
side = args.side + 2 * MARGIN
validate = validation(DevicePhotos(held_out, side, device), args.batch)
done = fit(network, DevicePhotos(photos, side, device), validate, args.checkpoints / f"{NAME}.pt", args)
publish(network, "deblur", "PHOTOS", args, done, CREDITS + MORE_CREDITS, NAME, validate, torch.float16)
