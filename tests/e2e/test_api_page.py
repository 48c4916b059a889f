"""The OpenAPI page, in a real browser."""

from playwright.sync_api import expect


def test_a_signed_in_user_reads_and_tries_the_api(pool, page):
    page.goto(pool.sign_in_link())
    page.goto(f"{pool.url}/api/v1/docs/")
    page.get_by_placeholder("Filter by tag").fill("me")
    operation = page.locator(".opblock-get", has=page.locator('[data-path="/api/v1/me/"]'))
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"username": "admin"')
