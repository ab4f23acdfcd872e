package protocol

// BackupOp is the ticket of a copy of the data directory.
// Each row of the reply is the next piece of a file, in these columns.
const (
	BackupOp   = "server.backup"
	BackupFile = "file"
	BackupData = "data"
)

// BackupLeftOut is the key of the schema's metadata that names the published
// tables, one to a line. A backup does not have them.
const BackupLeftOut = "flightd.left_out"

// Backup is the request of BackupOp. Each segment in Have that belongs in the backup
// comes as one row without data.
type Backup struct {
	Have []string `json:"have,omitempty"`
}
