debian nftables
