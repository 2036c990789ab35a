"""Addresses, the keyboard and the focus."""

from playwright.sync_api import expect


def test_back_forward_and_reload_keep_to_the_screens(editor, pi):
    path = pi.write(".pi/forge/presets/mine.yaml", "description: first\n")
    page = editor.start("mine", width=800, height=600)
    title = page.get_by_role("heading", level=1)
    editor.type_at_end("name: typed\n")
    editor.open("mine")
    editor.press("Audit log")
    page.wait_for_url("**/?screen=log")
    page.on("dialog", lambda warning: warning.accept())
    page.reload()
    editor.connected()
    expect(title).to_have_text("Audit log")
    assert page.locator(".bar").evaluate("bar => bar.scrollWidth <= 800 && bar.offsetHeight < 60")

    page.go_back()
    expect(title).to_have_text("mine")
    editor.connected()
    editor.menu("Delete…")
    expect(editor.dialog).to_be_visible()
    page.go_back()
    editor.until_closed("dialog")
    expect(editor.edit).to_have_count(0)
    page.go_forward()
    editor.save()
    assert path.read_text() == "description: first\nname: typed\n"


def test_the_keyboard_reaches_the_menu_and_never_loses_its_place(editor, pi):
    path = pi.write(".pi/forge/presets/mine.yaml", "description: first\n")
    page = editor.start("reviewer")
    keys, title = page.keyboard, page.get_by_role("heading", level=1)
    more = page.get_by_role("button", name="More actions")
    editor.field("Find a file", page).fill("mine ")
    expect(editor.row("reviewer")).to_have_count(0)
    expect(editor.row("mine")).to_be_visible()
    editor.press("Copy")
    expect(title).to_have_text("reviewer-copy")
    expect(title).to_be_focused()

    keys.press("Tab")
    expect(page.get_by_role("button", name="Extend")).to_be_focused()
    assert page.evaluate("getComputedStyle(document.activeElement, '::after').outlineStyle") == "solid"
    keys.press("Tab")
    for is_meant in (False, True):
        expect(more).to_be_focused()
        keys.press("Enter")
        expect(page.locator(".q-menu")).to_be_focused()
        for key, item in (("ArrowUp", "Export as JSON"), ("ArrowDown", "Copy as…"), ("ArrowDown", "Rename…")):
            keys.press(key)
            expect(page.get_by_role("menuitem", name=item)).to_be_focused()
        keys.press("Enter")
        editor.field("New id", editor.dialog).fill("renamed")
        keys.press("Enter" if is_meant else "Escape")
        editor.until_closed("dialog")
    expect(title).to_have_text("renamed")
    expect(title).to_be_focused()
    assert path.with_name("renamed.yaml").exists()

    editor.open("mine")
    editor.type_at_end("name: typed\n")
    editor.save()
    expect(title).to_be_focused()


def test_undo_stops_at_a_change_from_disk_and_an_open_quote_is_marked_at_its_line(editor, pi):
    path = pi.write(".pi/forge/presets/mine.yaml", "description: first\n")
    page = editor.start("mine")
    editor.type_at_end("name: typed\n")
    editor.press("Discard")
    editor.confirm("Discard")
    expect(editor.text).not_to_contain_text("typed")
    editor.text.press("Control+z")
    expect(editor.text).to_contain_text("typed")
    editor.save()

    theirs = "description: first\nname: typed\ntools: {deny: [bash]}\n"
    path.write_text(theirs)
    expect(editor.text).to_contain_text("deny")
    editor.type_at_end("# undone")
    for _ in range(3):
        page.keyboard.press("Control+z")
    editor.type_at_end("# kept\n")
    editor.save()
    assert path.read_text() == f"{theirs}# kept\n"

    editor.retype('name: x\ndescription: "open\nsystem: y\nmode: append\n')
    expect(page.locator(".cm-line.marked.error")).to_have_text('description: "open')
