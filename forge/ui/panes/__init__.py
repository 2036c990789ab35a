"""What the open text would do. One file a pane."""
