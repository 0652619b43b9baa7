"""The markup that mcpman writes, judged by the block editor's own validator."""

import json
import random

import pytest

from support import SYSTEM_TESTS
from support.generated_config import GeneratedConfig, format_paragraph
from support.process import run_command

MARKDOWN_BLOCKS = [
    "# One",
    "## Two with *emphasis*",
    "###### Six",
    'Plain "quotes", it\'s 1 < 2 > 0 & Vec<String>,\nwrapped.  \nBroken.',
    "`a[0] < b`, **bold**, ~~gone~~, H<sub>2</sub>O, 한글 🎧.",
    'A [link](https://example.com/?a=1&b=2 "Title"), <ann@example.com> and ![an icon](/icon.png) inline.',
    "- a\n- b\n  1. c\n  2. d\n     - e",
    "1. Run:\n   ```\n   ls\n   ```\n2. Done",
    "3. three\n4. four",
    "* loose\n\n  second paragraph\n\n* list\n\n  - nested",
    "> Quoted\n>\n> - item\n>\n> > Deeper",
    "```sh\nif [ a ] && b < c; then\nhttps://example.com/x\n  echo '<!-- /wp:code -->'\nfi\n```",
    "| L | C | R | N |\n|:--|:-:|--:|---|\n| 1 | **2** | a \\| b | |",
    "| Only a head |\n|---|",
    '![A "scope" & more](https://example.com/a.png?x=1&y=2)',
    '[![Linked](/a.png "A caption")](/target)',
    "***",
    "https://www.youtube.com/watch?v=a--b&t=1",
    '<div class="note">Raw <b>HTML</b></div>',
    "<!--more-->",
]
GROUP = '<!-- wp:group -->\n<div class="wp-block-group">{}</div>\n<!-- /wp:group -->'
BLOCK_JOB_SOURCE = "\n\n".join(
    [
        '<!-- wp:heading -->\n<h2 class="wp-block-heading">Title</h2>\n<!-- /wp:heading -->',
        format_paragraph("First"),
        '<!-- wp:table {"hasFixedLayout":false} -->\n<figure class="wp-block-table"><table><thead><tr><th>Codec</th>'
        "</tr></thead><tbody><tr><td>AAC</td></tr></tbody></table></figure>\n<!-- /wp:table -->",
        GROUP.format(format_paragraph("Inside")),
    ]
)
TABLE = "| Codec |\n| --- |\n| AAC |"
# Each builds an edit from the paths by their text and a function that reads a block, and has the expected Markdown.
BLOCK_JOBS = {
    "move a block": (
        lambda paths, _: {"op": "move", "path": paths["First"], "after": paths["Codec AAC"]},
        f"## Title\n\n{TABLE}\n\nFirst\n\nInside",
    ),
    "insert into a group": (
        lambda paths, _: {"op": "insert", "after": paths["Inside"], "markdown": "- Added"},
        f"## Title\n\nFirst\n\n{TABLE}\n\nInside\n\n- Added",
    ),
    "add a table row": (
        lambda paths, read_block: {
            "op": "replace",
            "path": paths["Codec AAC"],
            "html": read_block(paths["Codec AAC"]).replace("</tbody>", "<tr><td>Opus</td></tr></tbody>"),
        },
        f"## Title\n\nFirst\n\n{TABLE}\n| Opus |\n\nInside",
    ),
    "change a heading's level": (
        lambda paths, _: {"op": "replace", "path": paths["Title"], "markdown": "### Title"},
        f"### Title\n\nFirst\n\n{TABLE}\n\nInside",
    ),
}


@pytest.fixture
def site(tmp_path, mutable_wordpress):
    return GeneratedConfig(tmp_path, mutable_wordpress, "--publish")


def validate_sources(sources):
    """Asserts that every block is valid, and returns each source as the editor would save it."""
    script = SYSTEM_TESTS / "wordpress/validator/validate.js"
    results = json.loads(run_command("node", script, input=json.dumps(sources), timeout=150))
    assert [result["invalid"] for result in results] == [[]] * len(sources)
    return [result["serialized"] for result in results]


def test_markdown_becomes_exactly_what_the_editor_would_save(site, mutable_wordpress):
    sources = []
    for markdown in MARKDOWN_BLOCKS:
        draft = site.call_tool("create_draft", title="Blocks", markdown=markdown)
        assert "warnings" not in draft
        sources.append(mutable_wordpress.get_post(draft["id"])["content"])
    # A deprecated form is valid too, but the editor would rewrite it.
    for source, serialized in zip(sources, validate_sources(sources), strict=True):
        assert source == serialized
    with pytest.raises(AssertionError):
        validate_sources([sources[0].replace("h1", "p")])


@pytest.mark.parametrize("job", BLOCK_JOBS)
def test_block_job_takes_at_most_three_calls(site, mutable_wordpress, job):
    post_id = mutable_wordpress.add_post(content=BLOCK_JOB_SOURCE)
    outline = site.call_tool("get_blocks", id=post_id)
    paths = {block["text"]: block["path"] for block in outline["blocks"]}
    build_edit, expected = BLOCK_JOBS[job]
    edit = build_edit(paths, lambda path: site.call_tool("get_blocks", id=post_id, path=path)["source"])
    result = site.call_tool("edit_post", id=post_id, version=outline["version"], edits=[edit])

    assert site.call_tool("get_post", id=post_id)["content"] == expected and "warnings" not in result
    validate_sources([mutable_wordpress.get_post(post_id)["content"]])
    site.undo_changes(result)
    assert mutable_wordpress.get_post(post_id)["content"] == BLOCK_JOB_SOURCE


def test_random_edits_stay_valid_and_undo_restores_each_source_exactly(site, mutable_wordpress):
    generator = random.Random(1)
    post_id = site.call_tool("create_draft", title="Random", markdown="\n\n".join(MARKDOWN_BLOCKS))["id"]
    sources, results = [mutable_wordpress.get_post(post_id)["content"]], []
    while len(results) < 15:
        outline = site.call_tool("get_blocks", id=post_id)
        names = {block["path"]: block["name"] for block in outline["blocks"]}
        # Unlike a list, the top level and a quote can contain any block.
        paths = [path for path in names if names.get(path.rpartition(".")[0], "quote") == "quote"]
        path, markdown = generator.choice(paths), generator.choice(MARKDOWN_BLOCKS[:-1])
        edit = generator.choice(
            [
                {"op": "insert", generator.choice(["before", "after"]): path, "markdown": markdown},
                {"op": "replace", "path": path, "markdown": f"Replaced {len(results)}"},
                {"op": "delete", "path": path},
                {"op": "move", "path": path, "before": "0"},
            ]
        )
        results.append(site.call_tool("edit_post", id=post_id, version=outline["version"], edits=[edit]))
        sources.append(mutable_wordpress.get_post(post_id)["content"])
    validate_sources(sources)
    for result, source in zip(reversed(results), reversed(sources[:-1]), strict=True):
        site.undo_changes(result)
        assert mutable_wordpress.get_post(post_id)["content"] == source
