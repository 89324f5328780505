"""Runs the axe-core accessibility checker on a Playwright page."""

from tests.support.paths import REPOSITORY_ROOT
from tests.support.requirements import require_path

AXE_PATH = REPOSITORY_ROOT / "node_modules" / "axe-core" / "axe.min.js"
# WCAG 2.2 at level AA. Without these tags, axe-core omits some of its rules, such as target-size.
RULE_TAGS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]


def find_violations(page):
    """Return one line for each element of `page` that violates a rule, in its current state.

    Without axe-core this skips the calling test, so keep other assertions in other tests.
    """
    require_path(AXE_PATH, "needs axe-core, which `python3 run.py test` installs with npm")
    # Unlike a script element, `evaluate` is exempt from the page's content security policy.
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_PATH.read_text("utf-8"))
    results = page.evaluate(
        "(runOnly) => axe.run({ runOnly, resultTypes: ['violations'] })", RULE_TAGS
    )
    return [
        f"{rule['id']} at {node['target'][0]}: {' '.join(node['failureSummary'].split())}"
        for rule in results["violations"]
        for node in rule["nodes"]
    ]
