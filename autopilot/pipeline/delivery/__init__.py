"""The stages from approval to rollback. Planning imports none of them."""
