"""The logic of an interactive review, independent of HTTP. `taxograft.web.review` presents it.

`entries` holds the curator's decisions, `store` persists them, and `draft` overlays them on the
taxonomy. `batch` places the terms at the start, `suggestions` places them again in the background,
and `proposals` adds the undecided ones to the draft. `findings` supplies the entries of an audit.
`choices` and `term_ids` validate a decision, `conflicts` detects changes in the input `files`, and
`session` coordinates these modules.

`finish` applies the entries (`revision`) to the input or output file (`baseline`,
`taxonomy_file`) and writes the result (`save_writer`). The store records each save (`saves`), so
that `tracking` can find the saved terms in the file later. `records` defines the stored JSON, and
`migration` upgrades older stores. `messages` rewords errors and warnings for the page.
"""
