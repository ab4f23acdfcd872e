package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// A condition is what --where and --param give.
type condition struct {
	where  string
	params params
}

func (c *condition) addFlags(cmd *cobra.Command) {
	c.params = params{}
	cmd.Flags().StringVar(&c.where, "where", "", "a `condition` in SQL, such as \"score > 0.5 AND lang = :lang\"")
	cmd.Flags().Var(c.params, "param", "a `name=value` for :name in the condition; give one flag for each")
}

// params are all strings, which the server reads as the type that they meet.
type params map[string]any

func (p params) String() string { return "" }
func (p params) Type() string   { return "name=value" }

func (p params) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("give name=value, such as lang=en")
	}
	p[name] = value
	return nil
}
