// FastAPI's own page starts Swagger UI from an inline script, which the server's policy forbids.

SwaggerUIBundle({ url: "openapi.json", dom_id: "#api", deepLinking: true });
