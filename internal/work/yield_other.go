//go:build !linux

package work

import "runtime"

func yieldCore() { runtime.Gosched() }
