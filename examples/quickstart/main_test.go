package main

func Example() {
	main()
	// Output:
	// == At first, the VM is private
	// the fabric hears: [203.0.113.1/32]
	// a packet for 10.0.1.5: bgp-lr-main -> dropped: no route to 10.0.1.5
	//
	// == Leak its subnet
	// 1. add router port "bgp-lrp-bgp-lr-main-to-net1"
	// 2. add switch port "bgp-lsp-net1-to-bgp-lr-main"
	// 3. add record of subnet "web"
	// 4. add route 10.0.1.0/24 via 203.0.113.10 on "bgp-lr-main-provider"
	// the fabric hears: [10.0.1.1/32 10.0.1.5/32 203.0.113.1/32]
	// a packet for 10.0.1.5: bgp-lr-main -> bgp-lr-main-interconnect -> public -> r1 -> net1 -> vm1
	//
	// == Try to leak another tenant's overlapping subnet
	// 409 Overlap: subnet "batch": 10.0.0.0/16 overlaps 10.0.1.0/24 of leaked subnet "web"; stop leaking that subnet, or use another range
	//
	// == Tear down
	// 1. remove route 10.0.1.0/24 via 203.0.113.10 on "bgp-lr-main-provider"
	// 2. remove record of subnet "web"
	// 3. remove switch port "bgp-lsp-net1-to-bgp-lr-main"
	// 4. remove router port "bgp-lrp-bgp-lr-main-to-net1"
	// the fabric hears: [203.0.113.1/32]
	// a packet for 10.0.1.5: bgp-lr-main -> dropped: no route to 10.0.1.5
}
