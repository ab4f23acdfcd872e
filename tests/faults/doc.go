// Package faults runs clients against a cluster of real processes while things go
// wrong, and has Porcupine check what they saw.
//
//	rig_test.go      etcd, and nodes with disks and links that can fail
//	faults_test.go   what goes wrong, and what an operator then does
//	clients_test.go  the calls, and the models that their history must fit
//
// The seed fixes the faults and each client's choice of calls. Timing still varies.
package faults
