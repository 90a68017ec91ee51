"""Swagger UI at /docs. Its files come with a Python package, so it needs no internet."""

from importlib.resources import files

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse

ASSETS = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}


def add_docs(app: FastAPI) -> None:
    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        # The URLs are relative, for a proxy that serves the API under a prefix.
        return get_swagger_ui_html(
            title="Restora's API",
            openapi_url="openapi.json",
            swagger_js_url="docs/swagger-ui-bundle.js",
            swagger_css_url="docs/swagger-ui.css",
            swagger_favicon_url="page/icon.svg",
            swagger_ui_parameters={
                "validatorUrl": None,
                "showExtensions": False,
                "showCommonExtensions": False,
            },
        )

    def add_asset(name: str) -> None:
        @app.get(f"/docs/{name}", include_in_schema=False)
        async def asset() -> FileResponse:
            return FileResponse(str(files("fastapi_swagger.resources") / name), media_type=ASSETS[name])

    for name in ASSETS:
        add_asset(name)
