// Command localmodel-manager caches models on the disks of nodes.
package main

import (
	"github.com/berth-serving/berth/controllers/localmodel"
	"github.com/berth-serving/berth/internal/operator/manager"
)

func main() {
	manager.Main(localmodel.Manager())
}
