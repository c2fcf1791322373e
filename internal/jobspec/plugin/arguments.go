package plugin

import (
	"errors"
	"flag"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/basalt-sh/basalt/internal/review"
)

// parseArguments sets flags as flag.Parse would, but carries on after a bad argument.
// It never quotes a stray value, which could be a private key.
func parseArguments(flags *flag.FlagSet, args []string, report *review.Report, path *field.Path) {
	for i := 0; i < len(args); i++ {
		at := path.Index(i)
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		known := flags.Lookup(name)
		switch {
		case !strings.HasPrefix(args[i], "-") || strings.HasPrefix(args[i], "---"):
			report.Warn(at, "is ignored: write each argument as --name=value")
			continue
		case known == nil:
			word, _, _ := strings.Cut(name, " ")
			report.Warn(at, "%q is ignored: %s", "--"+word, usage(flags))
			continue
		case hasValue:
		case isSwitch(known):
			value = "true"
		case i+1 < len(args):
			i++
			value = args[i]
		default:
			report.Required(at, "write --%s=VALUE", name)
			continue
		}
		if err := known.Value.Set(value); err != nil {
			report.Invalid(at, value, "--%s takes %s", name, known.Usage)
			// A failed Set may have stored a zero, which would draw errors of its own.
			_ = known.Value.Set(known.DefValue)
		}
	}
}

func isSwitch(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}

func usage(flags *flag.FlagSet) string {
	var names []string
	flags.VisitAll(func(f *flag.Flag) { names = append(names, "--"+f.Name+"=") })
	if len(names) == 0 {
		return "this plugin takes no arguments"
	}
	return "this plugin takes " + strings.Join(names, ", ")
}

func switchFlag(flags *flag.FlagSet, target *bool, name string, value bool) {
	flags.BoolVar(target, name, value, "true or false")
}

func textFlag(flags *flag.FlagSet, target *string, name, value string) {
	flags.StringVar(target, name, value, "text")
}

func portFlag(flags *flag.FlagSet, target *port, name string, value port) {
	*target = value
	flags.Var(target, name, "a port number from 1 to 65535")
}

// port is a TCP port as a flag.Value.
type port int32

func (p port) String() string {
	return strconv.Itoa(int(p))
}

func (p *port) Set(text string) error {
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return errors.New("not a port number")
	}
	*p = port(number)
	return nil
}
