"""The file that confines a task to a part of the picture. The engine applies it to a photo's result."""

from restora.tasks.file_fields import FileField

MASK = FileField(
    "mask",
    "image",
    "A grey image of the input's size. White is restored, black stays as it is, and grey is a mix.",
    same_size=True,
)
