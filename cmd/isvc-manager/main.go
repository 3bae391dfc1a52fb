// Command isvc-manager runs InferenceServices.
package main

import (
	"github.com/berth-serving/berth/controllers/isvc"
	"github.com/berth-serving/berth/internal/operator/manager"
)

func main() {
	manager.Main(isvc.Manager())
}
