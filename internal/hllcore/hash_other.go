//go:build purego || !amd64

package hllcore

func hashVectors([]Coupon, []int64) int { return 0 }
