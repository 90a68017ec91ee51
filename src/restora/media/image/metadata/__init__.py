"""A photo's EXIF, XMP and IPTC tags: reading them from any format, and removing the location from them."""
