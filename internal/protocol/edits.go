package protocol

// TableDelete is the request of table.delete.
type TableDelete struct {
	Name string `json:"name"`
	Condition
	Guard
}

// TableUpdate is the request of table.update.
type TableUpdate struct {
	Name string `json:"name"`
	// Key is the column that names the rows. Without it, the input has "row".
	Key string `json:"key,omitempty"`
	// Insert appends the rows whose keys are new.
	Insert bool `json:"insert,omitempty"`
	Write
}

// TableAddColumns is the request of table.add_columns.
type TableAddColumns struct {
	Name string `json:"name"`
	// Cast is as in TablePut.
	Cast bool `json:"cast,omitzero"`
	Write
}

// TableAlter is the request of table.alter.
type TableAlter struct {
	Name string   `json:"name"`
	Drop []string `json:"drop,omitempty"`
	// Rename maps old names to new.
	Rename map[string]string `json:"rename,omitempty"`
	Guard
}

// TableIndex is the request of table.index.
type TableIndex struct {
	Name   string `json:"name"`
	Column string `json:"column"`
	// Drop removes the index.
	Drop bool `json:"drop,omitempty"`
	Guard
}

// TableCompact is the request of table.compact.
type TableCompact struct {
	Name string `json:"name"`
}

// TableLookup is the request of table.take.
type TableLookup struct {
	TableTake
	// Key is the column that the input has in place of "row".
	Key string `json:"key,omitempty"`
}
