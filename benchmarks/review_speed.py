"""Measure the review page's latency after a key press, with many terms in the queue.

    python benchmarks/review_speed.py TAXONOMY [--terms 10000] [--browser /usr/bin/chromium]

The terms are generated from the taxonomy's labels. It prints a Markdown table.
"""

import argparse
import csv
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import taxograft
from benchmarks.support.processes import start_server

ACTION_BY_KEY = {
    "Enter": "accept",
    "2": "second candidate",
    "r": "reject",
    "j": "next term",
    "u": "undo",
}
DEFAULT_ROUND_COUNT, KEY_INTERVAL_MS, KEY_TIMEOUT_MS = 40, 450, 60_000

# Measures the time from each key event to the frame that shows another term, and to the frame that
# shows the notice of the save. The key "j" saves nothing.
LATENCY_PROBE_SCRIPT = """(timeoutMs) => addEventListener("keydown", (event) => {
  const getText = (selector) => document.querySelector(selector).textContent;
  const measureUntil = (predicate) => new Promise((resolve, reject) => {
    const getElapsedMs = () => performance.now() - event.timeStamp;
    const pollFrame = () => {
      if (predicate()) setTimeout(() => resolve(getElapsedMs()));
      else if (getElapsedMs() < timeoutMs) requestAnimationFrame(pollFrame);
      else reject(new Error(`The key ${event.key} had no effect within ${timeoutMs} ms.`));
    };
    requestAnimationFrame(pollFrame);
  });
  const previousTermText = getText("#about");
  document.querySelector("#notice").textContent = "";
  const isSaved = () => event.key === "j" || getText("#notice") !== "";
  const isRendered = () =>
    getText("#about") !== previousTermText || (event.key !== "j" && isSaved());
  window.keyLatencies = Promise.all([measureUntil(isRendered), measureUntil(isSaved)]);
}, true)"""


def write_terms(taxonomy_path, term_count, output_path):
    rng, concepts = random.Random(0), list(taxograft.load(taxonomy_path).values())
    with output_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        # The "number" column distinguishes terms that have the same text.
        writer.writerow(["number", "label", "definition"])
        for index, concept in enumerate(rng.choices(concepts, k=term_count)):
            modifier = rng.choice(concepts).label
            definition = f"a {concept.label} that is like a {modifier}"
            writer.writerow([index, f"{modifier} {concept.label}", definition])


def time_review(taxonomy_path, term_count, browser_path, round_count=DEFAULT_ROUND_COUNT):
    """Return the server's start-up seconds, the page's load seconds, and the latencies by key.

    Each latency is a pair of milliseconds: until the page is rendered, and until the save.
    """
    from playwright.sync_api import sync_playwright

    latencies_by_key = {key: [] for key in ACTION_BY_KEY}
    with tempfile.TemporaryDirectory() as directory:
        terms_path, store_path = Path(directory, "terms.csv"), Path(directory, "review.sqlite")
        write_terms(taxonomy_path, term_count, terms_path)
        arguments = taxonomy_path, terms_path, "--store", store_path, "--no-browser"
        with (
            start_server("review", *arguments) as (url, startup_seconds),
            sync_playwright() as playwright,
        ):
            page = playwright.chromium.launch(executable_path=browser_path).new_page()
            start_time = time.perf_counter()
            page.goto(url)
            page.locator("#label").wait_for()
            page_load_seconds = time.perf_counter() - start_time
            page.evaluate(LATENCY_PROBE_SCRIPT, KEY_TIMEOUT_MS)
            for key in list(ACTION_BY_KEY) * round_count:
                page.wait_for_timeout(KEY_INTERVAL_MS)
                page.keyboard.press(key)
                latencies_by_key[key].append(page.evaluate("window.keyLatencies"))
    return startup_seconds, page_load_seconds, latencies_by_key


def format_latencies(latencies_ms):
    percentile_95 = statistics.quantiles(latencies_ms, n=20, method="inclusive")[-1]
    return f"{statistics.median(latencies_ms):.0f} / {percentile_95:.0f} / {max(latencies_ms):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("taxonomy")
    parser.add_argument("--terms", type=int, default=10_000)
    parser.add_argument("--browser", default="/usr/bin/chromium")
    arguments = parser.parse_args()
    startup_seconds, page_load_seconds, latencies_by_key = time_review(
        arguments.taxonomy, arguments.terms, arguments.browser
    )
    print(
        f"The server started in {startup_seconds:.0f} s, "
        f"and the page opened in {page_load_seconds:.1f} s.\n"
    )
    print("| Key | Rendered, ms: median / 95th percentile / maximum | Saved, ms |\n|---|---|---|")
    for key, action in ACTION_BY_KEY.items():
        render_latencies, save_latencies = zip(*latencies_by_key[key], strict=True)
        save_cell = format_latencies(save_latencies) if key != "j" else ""
        print(f"| {action} | {format_latencies(render_latencies)} | {save_cell} |")


if __name__ == "__main__":
    main()
