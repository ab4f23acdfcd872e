package protocol

// The operations that copy datasets between servers, with their ids, versions and tags.
const (
	// ExportOp is a ticket. The reply has the one binary column TransferData, whose values
	// are consecutive pieces of a stream that docs/formats.md describes.
	ExportOp = "dataset.export"
	// ImportOp is an exchange that takes that reply as its input. Once it has committed,
	// it replies with a row for each dataset: the string ImportedID and the int64 ImportedVersion.
	ImportOp = "dataset.import"

	TransferData    = "data"
	ImportedID      = "id"
	ImportedVersion = "version"
)

// Export is the request of ExportOp.
type Export struct {
	Names []string `json:"names"`
}

// Import is the request of ImportOp.
type Import struct {
	// Names has a name for each dataset of the stream, in order.
	Names []string `json:"names"`
	// Drop lists datasets to remove in the same commit, if they exist.
	Drop      []string `json:"drop,omitempty"`
	Overwrite bool     `json:"overwrite,omitzero"`
	Force     bool     `json:"force,omitzero"`
}
