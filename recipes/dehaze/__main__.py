"""Train the dehazing model and put it in the model store. Run it again to resume."""

from pathlib import Path

import torch

from recipes.dehaze.calibrate import calibrate
from recipes.dehaze.fit import add_options, fit, sources_of, validation
from recipes.dehaze.pretrained import load_timm_weights
from recipes.photos import CREDITS, MORE_CREDITS
from recipes.recipe import add_store_options, parser_for, publish, set_up, start_from_bundled
from restora.tasks.dehaze.method.network import DehazeNetwork

DATA = [
    "NYU Depth V2 (Silberman, Hoiem, Kohli and Fergus), licence not stated",
    "HazeRD (Zhang, Ding and Sharma), for research",
    "BSDS500 (Arbelaez, Maire, Fowlkes and Malik), published for research",
    "Landscapes collected by github.com/yifan2/Image-Dehazing, licence not stated",
    "Urban 100 (Huang, Singh and Ahuja) and Sun-Hays 80 (Sun and Hays), licences not stated with the copies used",
    *CREDITS,
    *MORE_CREDITS,
    "The scene encoder is timm's mobilenetv3_large_100.ra_in1k (Wightman), Apache-2.0, trained on ImageNet-1k",
]

parser = parser_for("recipes.dehaze", __doc__, minutes=480)
add_options(parser)
add_store_options(parser)
parser.add_argument(
    "--encoder", type=Path, help="timm's weights for the scene encoder, in place of the bundled model's"
)
args = parser.parse_args()
device = set_up(args)
sources, held_out = sources_of(args)
network, validate = DehazeNetwork(), validation(held_out, device, factor=args.batch_factor)
earlier = start_from_bundled(network, "dehaze", args.checkpoints)
network.calibration.copy_(torch.tensor([1.0, 0.0]))
if args.encoder:
    load_timm_weights(network.scene, args.encoder)
done = fit(network.to(device), sources, validate, args.checkpoints / "dehaze.pt", args)
calibrate(network, held_out, done.steps)
publish(
    network, "dehaze", "INDOOR OUTDOOR PHOTOS", args, earlier + done, DATA, "dehaze", validate, torch.float16
)
