"""The page of another site calls the API from a real browser."""

from tests.pictures import blurred_pair, encode
from tests.running import Service

UPLOAD = """async ([api, key, bytes]) => {
  const tus = { "Tus-Resumable": "1.0.0", Authorization: `Bearer ${key}` };
  const sized = { ...tus, "Upload-Length": bytes.length };
  const created = await fetch(`${api}/v1/uploads`, { method: "POST", headers: sized });
  if (!created.ok) return created.status;
  const url = new URL(created.headers.get("Location"), api);
  const chunk = { ...tus, "Upload-Offset": 0, "Content-Type": "application/offset+octet-stream" };
  await fetch(url, { method: "PATCH", headers: chunk, body: new Uint8Array(bytes) });
  const offset = (await fetch(url, { method: "HEAD", headers: tus })).headers.get("Upload-Offset");
  const body = new FormData();
  body.append("image_url", url);
  const headers = { Authorization: tus.Authorization, Prefer: "wait=0", "Idempotency-Key": url };
  const job = await fetch(`${api}/v1/dehaze`, { method: "POST", headers, body });
  const deleted = await fetch(url, { method: "DELETE", headers: tus });
  return [offset, job.headers.has("Location"), deleted.status];
}"""


def test_another_site_can_upload_only_if_it_is_allowed(browser, service, tmp_path, redis_url):
    photo, page = list(encode(blurred_pair(32, 32)[0])), browser.new_page()
    page.goto(f"{service.url}/healthz")
    with (
        Service(tmp_path, redis_url=redis_url, api_keys="key", cors_origins="*") as keyed,
        Service(tmp_path, redis_url=redis_url, cors_origins=f"{service.url},*") as listing,
    ):
        for api in (keyed, listing):
            api.start("api")
        for api in (keyed, listing):
            api.await_ready("/healthz")
            assert page.evaluate(UPLOAD, [api.url, "key", photo]) == [str(len(photo)), True, 204]
        assert page.evaluate(UPLOAD, [keyed.url, "wrong", photo]) == 401
        page.goto(f"{keyed.url}/healthz")
        for api in (listing, service):
            assert page.evaluate(
                f"arguments_ => ({UPLOAD})(arguments_).catch(String)", [api.url, "", photo]
            ).startswith("TypeError")
    page.close()
