"""Train the network that adds fine detail to a photo that was deblurred at half size. Run it again to resume."""

from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from recipes.detail.examples import SIDE, Batch, draw_batch, examples
from recipes.photos import CREDITS, MORE_CREDITS, read_photos
from recipes.recipe import add_store_options, parser_for, publish, set_up, train_on, use_bfloat16
from restora.compute.runtime import Runtime
from restora.tasks.deblur.method.detail_network import DetailNetwork
from restora.tasks.deblur.step import COMPANIONS, DETAIL_MODEL, Deblur
from restora.train.validation import mean_loss_on

LEARNING_RATE, HELD_OUT_BATCHES = 2e-3, 40


def loss(network: Any, batch: Batch) -> Tensor:
    """A decibel counts the same on every crop, and so does the faint noise of a flat one."""
    error = (network(batch.features) - batch.lacking)[..., 4:-4, 4:-4]
    return (error.square().mean((1, 2, 3)) + 0.01).log().mean()


parser = parser_for("recipes.detail", __doc__, minutes=8)
parser.add_argument("photos", type=Path, help="a folder of sharp photos")
parser.add_argument("--examples", type=int, default=1500, help="the number of crops to blur and solve")
add_store_options(parser)
args = parser.parse_args()
device = set_up(args)
solver = Runtime(device).bundled_model("deblur", Deblur.warm_up, COMPANIONS).network
photos, held_out = read_photos(args.photos, SIDE)
made = examples(solver, photos, args.examples, args.seed, args.checkpoints / "detail-examples.pt")
unseen = examples(
    solver, held_out, args.examples // 20 + 1, args.seed, args.checkpoints / "detail-held-out.pt"
)
del photos, held_out
validate = mean_loss_on(loss, partial(draw_batch, unseen), HELD_OUT_BATCHES, device)
network = DetailNetwork().to(device)
if args.bfloat16:
    use_bfloat16(network.read, network.mix, network.tail)
checkpoint = args.checkpoints / f"{DETAIL_MODEL}.pt"
done = train_on(network, loss, partial(draw_batch, made), validate, checkpoint, args, LEARNING_RATE)
publish(network, "deblur", "PHOTOS", args, done, CREDITS + MORE_CREDITS, DETAIL_MODEL, validate)
