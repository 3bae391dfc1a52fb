// Command llmisvc-manager runs LLMInferenceServices.
package main

import (
	"github.com/berth-serving/berth/controllers/llmisvc"
	"github.com/berth-serving/berth/internal/operator/manager"
)

func main() {
	manager.Main(llmisvc.Manager())
}
