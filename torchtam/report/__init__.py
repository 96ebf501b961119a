"""Pictures, pages and tables, drawn from the plain descriptions in `report.described`."""
