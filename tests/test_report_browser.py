"""The report in headless Chromium, opened as a file."""

import csv
import json
import os
import shutil

import cv2
import numpy as np
import pytest
from pytest import approx
from scenes import save, street
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.wait import WebDriverWait
from test_footprints import box, register

import cdtools

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver on PATH")

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,1000"
)
MARKUP = "<img src=x onerror=alert(1)>$pictures<!--<script>"


class Browser(webdriver.Chrome):
    def one(self, selector):
        return self.find_element("css selector", selector)

    def until(self, condition):
        return WebDriverWait(self, 60, 0.1).until(lambda _: condition())

    def column(self, label):
        script = "return [...document.querySelectorAll(arguments[0])].map((cell) => cell.textContent)"
        return self.execute_script(script, f"#list td[data-label='{label}']")

    def pixel(self, selector):
        """The colour at the middle of an element, as it is on the screen."""
        picture = cv2.imdecode(np.frombuffer(self.one(selector).screenshot_as_png, np.uint8), 1)
        return picture[len(picture) // 2, picture.shape[1] // 2, ::-1].astype(int)


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    options.add_experimental_option("perfLoggingPrefs", {"enablePage": False})
    # Given the driver's path, selenium does not start the manager that downloads drivers and sends statistics.
    with Browser(options, Service(DRIVER)) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """Every test also shows that the page logs nothing and asks for nothing."""
    chromium.get_log("performance")
    yield chromium
    assert chromium.get_log("browser") == []
    events = (json.loads(entry["message"])["message"] for entry in chromium.get_log("performance"))
    urls = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in urls if not url.startswith(("data:", "blob:"))} == {chromium.current_url}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("street")
    before, after = street()
    plans = [(75, 45, 14, 10), (45, 60, 12, 9), (0, 0, 1, 1), (2, 0, 1, 1), (4, 0, 1, 1)]
    footprints = register(folder / "register.gpkg", shapes=np.array([box(*plan) for plan in plans]))
    surveys = before.save(folder / MARKUP), after.save(folder / "2025")
    result = cdtools.detect(*surveys, folder / "out", model="rules", register=False, footprints=footprints)
    return result.file("report.html").as_uri()


def test_filter_sort_choose_a_row_and_swipe(browser, page):
    browser.get(page)
    assert browser.column("Change m") == ["-5.0", "+4.0", "-7.0", "+6.0"]  # the largest area first
    browser.one("#sort-height_change_m").click()
    assert browser.column("Change m") == ["+6.0", "+4.0", "-5.0", "-7.0"]
    browser.one("#kinds [value=raised]").click()
    assert browser.column("Change m") == ["+6.0", "-5.0", "-7.0"]
    browser.one("#status").send_keys("missing")
    assert browser.column("Change m") == ["+6.0", "-5.0"]
    browser.until(lambda: np.subtract(*browser.pixel("#list canvas[title=Difference]")[[2, 0]]) > 100)

    # The map now has the new house at its middle: a lawn before, and a roof after.
    browser.one("#list tbody tr").click()
    assert "missing" in browser.one("#chosen").text
    swipe = browser.one("#swipe")
    ActionChains(browser).drag_and_drop_by_offset(swipe, 100, 0).perform()
    assert int(swipe.get_attribute("aria-valuenow")) == approx(50 + 1e4 / browser.one("#map").size["width"], abs=1)
    lawn = browser.pixel("#map")
    swipe.send_keys(Keys.HOME)
    assert (browser.pixel("#map") > lawn + 30).all()

    browser.one("#list tbody tr:last-child").click()
    browser.one("#zoom-all").click()
    pixels_a_metre = min(browser.one("#map").size["width"] / 140, browser.one("#map").size["height"] / 120)
    ActionChains(browser).move_to_element_with_offset(
        browser.one("#map"), (20 - 70) * pixels_a_metre, (44 - 60) * pixels_a_metre
    ).click().perform()
    assert browser.one("#list [aria-current] .kind").text == "new"


def test_users_text_stays_text_on_the_page_and_in_the_csv(browser, page, tmp_path):
    browser.get(page)
    assert browser.one("#surveys").text == f"{MARKUP}/dsm.tif → 2025/dsm.tif"
    browser.one("#search").send_keys("café")
    browser.one("#list tbody tr").click()
    assert "Café <b>" in browser.one("#chosen").text
    browser.one("#search").send_keys(Keys.BACKSPACE * 3, "alc")
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    browser.one("#download").click()
    browser.until((tmp_path / "changes.csv").exists)
    [row] = csv.DictReader((tmp_path / "changes.csv").read_text("utf-8-sig").splitlines())
    assert (row["kind"], row["building_name"]) == ("raised", "'=cmd|' /C calc'!A0")


def test_a_phone_needs_no_sideways_scrolling(browser, page):
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    browser.get(page)
    overflow = "return [document.documentElement, rows].map((box) => box.scrollWidth - box.clientWidth)"
    assert browser.execute_script(overflow) == [0, 0]
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_long_list_is_shown_a_page_at_a_time(browser, tmp_path):
    codes = np.tile(np.pad(np.ones((7, 7), np.uint8), 1), (30, 40))
    browser.get(cdtools.write_report(save(tmp_path / "a.tif", codes), tmp_path / "out").as_uri())
    browser.one("#next").click()
    assert browser.one("#shown").text == "26\N{EN DASH}50 of 1,200"
    assert browser.column("Id") == [str(number) for number in range(26, 51)]


def test_no_change_shows_the_map_and_no_list(browser, tmp_path, surveys):
    result = cdtools.detect(surveys[0], surveys[0], tmp_path / "out", model="rules", register=False)
    browser.get(result.file("report.html").as_uri())
    assert browser.one("#swipe").is_displayed() and not browser.one("#work").is_displayed()
