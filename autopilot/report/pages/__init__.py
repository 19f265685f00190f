"""The pages, as HTML. One code renders them for Airflow and for the single file of `autopilot report`."""
