"""Questions that need no host: cases, checks, replay, drafts and previews."""
