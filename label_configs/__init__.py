"""The label configs that ship with Pacer, and which tag plays which role in any config."""
