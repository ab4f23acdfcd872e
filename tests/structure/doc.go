// Package structure checks the shape of the code: that imports point down, and
// that the public API is the one recorded in api.txt.
package structure
