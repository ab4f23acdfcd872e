package store

// KeySpaces returns the catalog keys that a store uses: whole keys, and prefixes that end
// with a slash. A cluster reads and writes no others in etcd.
func KeySpaces() []string {
	return []string{consumedKey, hiddenPrefix, importKey, namePrefix, pastPrefix, tagPrefix, txPrefix}
}
