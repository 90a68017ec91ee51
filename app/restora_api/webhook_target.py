"""Where a webhook may go. A caller must not reach, through us, what only we can reach."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx

from restora.errors import InputError

RESOLVE_S = 5
NAT64, GLOBAL_UNICAST = ip_network("64:ff9b::/96"), ip_network("2000::/3")

Networks = Sequence[IPv4Network | IPv6Network]


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def check_target(url: str, allowed: Networks) -> list[str]:
    """The addresses of `url`'s host. Connect to one of these, since a second look-up may give others."""
    try:
        addresses = await asyncio.wait_for(resolve(httpx.URL(url).raw_host.decode()), RESOLVE_S)
    except (OSError, UnicodeError, httpx.InvalidURL) as error:
        raise InputError("webhook", "its host cannot be found. Check the URL.") from error
    for address in map(ip_address, addresses):
        if not (_is_public(address) or any(address in network for network in allowed)):
            raise InputError(
                "webhook",
                "its host has a private address. The operator can allow that, in RESTORA_WEBHOOK_NETWORKS.",
            )
    return addresses


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if (
            inner := IPv4Address(address.packed[-4:])
            if address in NAT64
            else address.ipv4_mapped or address.sixtofour
        ):
            return _is_public(inner)
        if address not in GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast
