"""Checks webhook URLs against server-side request forgery (SSRF)."""

import asyncio
import socket
from collections.abc import Sequence
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx
from anyio import CapacityLimiter, to_thread

from restora.errors import InputError

DNS_TIMEOUT_S = 5
NAT64, GLOBAL_UNICAST = ip_network("64:ff9b::/96"), ip_network("2000::/3")

Networks = Sequence[IPv4Network | IPv6Network]


async def resolve(host: str) -> list[str]:
    # The event loop's own resolver has a few threads, which one owner's dead name server could occupy.
    look_up = partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    found = await to_thread.run_sync(look_up, abandon_on_cancel=True, limiter=CapacityLimiter(1))
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def check_target(url: str, allowed: Networks) -> list[str]:
    """Return the host's addresses, or raise if any is private and not `allowed`.

    Connect to one of these addresses, because a second DNS look-up could return different ones.
    """
    try:
        addresses = await asyncio.wait_for(resolve(httpx.URL(url).raw_host.decode()), DNS_TIMEOUT_S)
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
        # An IPv6 address that wraps an IPv4 address is judged by the one that it wraps.
        if address in NAT64:
            return _is_public(IPv4Address(address.packed[-4:]))
        if wrapped := address.ipv4_mapped or address.sixtofour:
            return _is_public(wrapped)
        if address not in GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast
